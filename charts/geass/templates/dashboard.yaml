{{- with .Values.dashboard }}
{{- if and .enabled (or .tlsSecret .ingress.host) }}
apiVersion: v1
kind: Service
metadata:
  name: geass-dashboard
  namespace: {{ quote $.Release.Namespace }}
spec:
  type: {{ .serviceType }}
  selector: {app.kubernetes.io/name: geass-operator}
  ports: [{name: {{ if .tlsSecret }}https, port: 443{{ else }}http, port: 80{{ end }}, targetPort: 8081}]
{{- if and (not .tlsSecret) (ne .serviceType "ClusterIP") }}
{{- fail "without dashboard.tlsSecret, that Service would expose passwords in plain HTTP" }}
{{- end }}
{{- if .ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: geass-dashboard
  namespace: {{ quote $.Release.Namespace }}
  annotations: {{ toJson .ingress.annotations }}
spec:
  {{- with .ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls: [{hosts: [{{ quote .ingress.host }}], secretName: {{ quote .ingress.tlsSecret }}}]
  rules:
    - host: {{ quote .ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: geass-dashboard, port: {name: {{ if .tlsSecret }}https{{ else }}http{{ end }}}}
{{- end }}
{{- end }}
{{- end }}
