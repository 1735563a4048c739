{{- if .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lockstep.name" . }}
  labels: {{- include "lockstep.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lockstep.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "lockstep.labels" . | nindent 14 }}
    - from:
        - podSelector: {}
      ports:
        - port: {{ .Values.port }}
{{- end }}
