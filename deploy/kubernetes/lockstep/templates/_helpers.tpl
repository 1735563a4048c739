{{/* A DNS label, with room for a pod's number and a revision. */}}
{{- define "lockstep.name" -}}
{{- printf "traind-%s" .Release.Name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "lockstep.labels" -}}
app.kubernetes.io/name: lockstep-daemon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}
