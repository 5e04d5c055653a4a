apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dogvane
resources:
  - namespace.yaml
  - valkey.yaml
  - dogvane.yaml
configMapGenerator:
  - name: valkey-scripts
    files: [start-valkey]
images:
  # Set newName to where you pushed the image that you built.
  - name: dogvane
    newName: registry.invalid/dogvane
    newTag: 0.3.0
