apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
spec:
  # One Hangar owns a state folder.
  replicas: 1
  # Otherwise a pod that a bad configuration keeps from starting is not replaced by the upgrade that mends it.
  podManagementPolicy: Parallel
  serviceName: {{ include "hangar.name" . }}
  selector:
    matchLabels:
      {{- include "hangar.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "hangar.labels" . | nindent 6 }}
      annotations:
        checksum/settings: {{ list (include "hangar.config" .) .Values.secrets | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "hangar.name" . }}
      # Only to start workers. Confined commands cannot read it.
      automountServiceAccountToken: {{ not (empty .Values.workers.profiles) }}
      # They would fill the environment with variables that start with HANGAR_.
      enableServiceLinks: false
      # After the turns' grace, storing what is left can take 40 seconds.
      terminationGracePeriodSeconds: {{ dig "limits" "shutdownGraceSeconds" 25 .Values.config | add 40 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # `Always` would open every credential to the group at each start, and Hangar would then refuse them.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hangar
          image: "{{ required "Set image.repository to where you pushed Hangar's image." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          envFrom:
            - secretRef: { name: {{ include "hangar.secret" . | quote }} }
          env: {{ toJson .Values.env }}
          ports:
            - { name: http, containerPort: 7420 }
          # A migration runs before Hangar listens.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          # Patient, since agents' builds compete for the processor.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: state, mountPath: /var/lib/hangar }
            - { name: config, mountPath: /etc/hangar, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: {{ include "hangar.name" . }} }
        - name: tmp
          emptyDir: {}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
