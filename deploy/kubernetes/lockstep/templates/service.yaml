apiVersion: v1
kind: Service
metadata:
  name: {{ include "lockstep.name" . }}
  labels: {{- include "lockstep.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "lockstep.labels" . | nindent 4 }}
  ports:
    - name: daemon
      port: {{ .Values.port }}
