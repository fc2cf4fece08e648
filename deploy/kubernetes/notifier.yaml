# It is idle until FIGPOINT_NOTIFY_URLS is set.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notifier
  labels: {app.kubernetes.io/name: figpoint}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: notifier}
    spec:
      containers:
        - name: figpoint
          args: [notifier]
          env:
            - name: FIGPOINT_NOTIFY_SECRET
              valueFrom: {secretKeyRef: {name: notifier, key: FIGPOINT_NOTIFY_SECRET, optional: true}}
          startupProbe:
            exec: {command: [figpoint, health, notifier]}
            timeoutSeconds: 20
            failureThreshold: 18
          livenessProbe:
            exec: {command: [figpoint, health, notifier, --allow-outage]}
            timeoutSeconds: 20
            periodSeconds: 60
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
