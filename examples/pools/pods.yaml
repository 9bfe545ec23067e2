# Six pods of a service, and one that lacks the toleration.
apiVersion: v1
kind: PodList
items:
  - metadata: {name: web-1}
    spec: &web
      containers:
        - name: web
          image: nginx
          resources:
            requests: {cpu: 1, memory: 2Gi}
      tolerations:
        - {key: geass.dev/ephemeral, operator: Exists}
  - {metadata: {name: web-2}, spec: *web}
  - {metadata: {name: web-3}, spec: *web}
  - {metadata: {name: web-4}, spec: *web}
  - {metadata: {name: web-5}, spec: *web}
  - {metadata: {name: web-6}, spec: *web}
  - metadata: {name: database}
    spec:
      containers:
        - name: database
          image: postgres
