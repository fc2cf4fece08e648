apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 1
  maxReplicaCount: 10 # raise FIGPOINT_QUEUE_DEPTH and PostgreSQL's max_connections with it
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.figpoint.svc:9090
        # More workers help neither with downloads nor during a pause.
        query: max(figpoint_pending_figures{step="analysis"}) * (1 - max(figpoint_paused))
        threshold: "1000" # figures a pod
        ignoreNullValues: "false" # no answer keeps the present size
