apiVersion: v1
kind: Namespace
metadata:
  name: bulkhead
  labels:
    # The stricter levels refuse the agent's hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
