"""Everything that dogvane keeps in Redis. No other package imports `redis`.

Start with keys.py, which lists what is stored, and link.py, which sends each command to the right
server. The scripts in lua/ make every change atomic. private.py runs the built-in Valkey.
"""
