# autoscaler.yaml sets the replicas. The number of processes is given, because a pod sees all its node's cores.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  labels: {app.kubernetes.io/name: figpoint}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: figpoint
          args: [worker, --workers, "2"]
          startupProbe:
            exec: {command: [figpoint, health, worker]}
            timeoutSeconds: 20
            failureThreshold: 18
          livenessProbe:
            exec: {command: [figpoint, health, worker, --allow-outage]}
            timeoutSeconds: 20
            periodSeconds: 60
          resources: {requests: {cpu: "2", memory: 1Gi}, limits: {memory: 4Gi}}
