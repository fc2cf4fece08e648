# docs/guides/deployment.md says what the cluster needs first: KEDA, Redis, PostgreSQL, a bucket and three secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: figpoint

resources:
  - namespace.yaml
  - api.yaml
  - intake.yaml
  - dispatcher.yaml
  - fetcher.yaml
  - follower.yaml
  - notifier.yaml
  - worker.yaml
  - autoscaler.yaml
  - ../prometheus
  - ../grafana

images:
  - {name: figpoint, newName: registry.example.org/figpoint, newTag: 0.2.0}

configMapGenerator:
  - name: settings
    literals:
      - FIGPOINT_METHOD=default
      - FIGPOINT_QUEUE_DEPTH=40 # twice the worker processes at full scale

patches:
  - path: role.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/name=figpoint}
