apiVersion: apps/v1
kind: Deployment
metadata:
  name: dogvane
  labels:
    app.kubernetes.io/name: dogvane
spec:
  replicas: 2
  # Two releases must never run together: the older refuses every model that the newer has owned.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: dogvane
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dogvane
    spec:
      # The Service would set DOGVANE_PORT=tcp://..., which the server reads as --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: dogvane
      containers:
        - name: dogvane
          image: dogvane
          env:
            - name: DOGVANE_REDIS_URL_FILE
              value: /etc/dogvane/redis-url
            - name: DOGVANE_REDIS_WAIT_SECONDS
              value: "120"
            - name: DOGVANE_TOKEN_FILE
              value: /etc/dogvane/token
            - name: DOGVANE_READ_TOKEN_FILE
              value: /etc/dogvane/read-token
          ports:
            - name: http
              containerPort: 8421
          # Long enough for Valkey to load its data, and for the kernels to be compiled afresh.
          startupProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The server stops listening at SIGTERM, so the Service must have let go of it by then.
            preStop:
              sleep:
                seconds: 5
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: secrets
              mountPath: /etc/dogvane
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: secrets
          secret:
            secretName: dogvane
            items:
              - { key: token, path: token }
              - { key: read-token, path: read-token }
              - { key: redis-url, path: redis-url }
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
---
apiVersion: v1
kind: Service
metadata:
  name: dogvane
  labels:
    app.kubernetes.io/name: dogvane
spec:
  selector:
    app.kubernetes.io/name: dogvane
  ports:
    - name: http
      port: 8421
      targetPort: http
---
# For Prometheus, which must scrape each replica, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: dogvane-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: dogvane
  ports:
    - name: http
      port: 8421
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dogvane
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: dogvane
