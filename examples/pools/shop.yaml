# Workloads for `geass pools plan`.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: geass.dev/ephemeral, operator: Exists}]
      containers:
        - {name: web, image: registry.example.com/web, resources: {requests: {cpu: 1, memory: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache}
spec:
  replicas: 2
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      tolerations: [{key: geass.dev/ephemeral, operator: Exists}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
      containers:
        - {name: cache, image: registry.example.com/cache, resources: {requests: {cpu: 250m, memory: 6Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 3
  completions: 12
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: geass.dev/ephemeral, operator: Exists}]
      containers:
        - {name: report, image: registry.example.com/report, resources: {requests: {cpu: 2, memory: 2Gi}}}
