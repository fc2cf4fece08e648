apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: {app.kubernetes.io/name: figpoint}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: api}
    spec:
      containers:
        - name: figpoint
          args: [serve, --host, 0.0.0.0, --port, "8750"]
          env:
            - name: FIGPOINT_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: api, key: FIGPOINT_ADMIN_TOKEN}}
            - name: FIGPOINT_WEBHOOK_SECRET
              valueFrom: {secretKeyRef: {name: api, key: FIGPOINT_WEBHOOK_SECRET}}
            # Add your ingress's name.
            - {name: FIGPOINT_ALLOWED_HOSTS, value: "api,api.figpoint,api.figpoint.svc,api.figpoint.svc.cluster.local"}
          ports: [{name: http, containerPort: 8750}]
          # Not /readyz: an outage would take every pod out of the service, and with them the metrics that report it.
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, periodSeconds: 30}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec:
  selector: {app.kubernetes.io/name: figpoint, app.kubernetes.io/component: api}
  ports: [{name: http, port: 8750, targetPort: http}]
