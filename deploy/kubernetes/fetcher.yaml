apiVersion: apps/v1
kind: Deployment
metadata:
  name: fetcher
  labels: {app.kubernetes.io/name: figpoint}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: fetcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: fetcher}
    spec:
      containers:
        - name: figpoint
          args: [fetcher]
          startupProbe:
            exec: {command: [figpoint, health, fetcher]}
            timeoutSeconds: 20
            failureThreshold: 18
          livenessProbe:
            exec: {command: [figpoint, health, fetcher, --allow-outage]}
            timeoutSeconds: 20
            periodSeconds: 60
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
