apiVersion: v1
kind: Namespace
metadata:
  name: figpoint
  labels: {pod-security.kubernetes.io/enforce: restricted}
