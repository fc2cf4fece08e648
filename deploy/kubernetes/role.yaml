# What every role's pods share. Each role's file adds its command, probes and size.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        # Here no probe can cut a long migration short. Pods that start together take turns.
        - name: migrate
          image: figpoint
          args: [migrate]
          env:
            - name: FIGPOINT_DATABASE_URL
              valueFrom: {secretKeyRef: {name: connections, key: FIGPOINT_DATABASE_URL}}
          resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      containers:
        - name: figpoint
          image: figpoint
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: connections}
          env:
            # Named, so that a pod cannot start without it and keep sources where no other can see them.
            - name: FIGPOINT_STORE_URL
              valueFrom: {secretKeyRef: {name: connections, key: FIGPOINT_STORE_URL}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
