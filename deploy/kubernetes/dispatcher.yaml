apiVersion: apps/v1
kind: Deployment
metadata:
  name: dispatcher
  labels: {app.kubernetes.io/name: figpoint}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: dispatcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: dispatcher}
    spec:
      containers:
        - name: figpoint
          args: [dispatch]
          startupProbe:
            exec: {command: [figpoint, health, dispatcher]}
            timeoutSeconds: 20
            failureThreshold: 18
          livenessProbe:
            exec: {command: [figpoint, health, dispatcher, --allow-outage]}
            timeoutSeconds: 20
            periodSeconds: 60
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
