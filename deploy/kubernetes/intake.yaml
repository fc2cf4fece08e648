apiVersion: apps/v1
kind: Deployment
metadata:
  name: intake
  labels: {app.kubernetes.io/name: figpoint}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: intake}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: intake}
    spec:
      containers:
        - name: figpoint
          args: [intake]
          startupProbe:
            exec: {command: [figpoint, health, intake]}
            timeoutSeconds: 20
            failureThreshold: 18
          livenessProbe:
            exec: {command: [figpoint, health, intake, --allow-outage]}
            timeoutSeconds: 20
            periodSeconds: 60
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
