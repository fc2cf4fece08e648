# To follow PMC, give it a query and one replica. An empty query takes every new article.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: follower
  labels: {app.kubernetes.io/name: figpoint}
spec:
  replicas: 0
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: follower}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: follower}
    spec:
      containers:
        - name: figpoint
          args: [follow, pmc, --query, ""]
          startupProbe:
            exec: {command: [figpoint, health, follower]}
            timeoutSeconds: 20
            failureThreshold: 18
          livenessProbe:
            exec: {command: [figpoint, health, follower, --allow-outage]}
            timeoutSeconds: 20
            periodSeconds: 60
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
