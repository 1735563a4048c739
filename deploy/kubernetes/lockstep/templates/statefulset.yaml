{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpusPerPod }}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict "nvidia.com/gpu" .Values.gpusPerPod)) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "lockstep.name" . }}
  labels: {{- include "lockstep.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "lockstep.name" . }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "lockstep.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lockstep.labels" . | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: {{ int64 .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int64 .Values.user }}
        runAsGroup: {{ int64 .Values.user }}
        fsGroup: {{ int64 .Values.user }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: traind
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - traind
            - --listen=:{{ .Values.port }}
            - {{ ternary "--insecure" "--tls-dir=/etc/lockstep/tls" .Values.tls.insecure }}
          ports:
            - name: daemon
              containerPort: {{ .Values.port }}
          {{- /* The kubelet's gRPC probe has no certificate. */}}
          readinessProbe:
            {{ ternary "grpc" "tcpSocket" .Values.tls.insecure }}:
              port: {{ .Values.port }}
          envFrom:
            {{- range .Values.envFrom }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            {{- if not .Values.tls.insecure }}
            - {name: tls, mountPath: /etc/lockstep/tls, readOnly: true}
            {{- end }}
            {{- if .Values.volume.claim }}
            - name: data
              mountPath: {{ .Values.volume.path | quote }}
            {{- end }}
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
        {{- if not .Values.tls.insecure }}
        - name: tls
          secret:
            secretName: {{ .Values.tls.secretName | quote }}
            defaultMode: 0440
        {{- end }}
        {{- if .Values.volume.claim }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.volume.claim | quote }}
        {{- end }}
