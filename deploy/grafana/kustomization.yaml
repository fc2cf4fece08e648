apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
configMapGenerator:
  - {name: grafana-settings, envs: [settings.env]}
  - {name: grafana-datasources, files: [datasource.yml]}
  - {name: grafana-providers, files: [provider.yml]}
  - {name: grafana-dashboards, files: [figpoint.json]}
