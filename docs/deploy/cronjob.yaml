# A weekly re-init: every table is read again, and only parts that differ are uploaded.
# It uses the service account, configuration and secret of deployment.yaml, whose writer does the work.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lakefeed-reinit
spec:
  schedule: "0 3 * * 0"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          serviceAccountName: lakefeed
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: lakefeed
              image: registry.example.com/lakefeed:1
              args: [resync, --all, --config, /etc/lakefeed/lakefeed.yml, --log-format, json]
              envFrom:
                - secretRef: {name: lakefeed}
              resources:
                # If no writer is running, this pod does the work itself.
                requests: {cpu: 100m, memory: 1Gi, ephemeral-storage: 20Gi}
                limits: {memory: 1536Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/lakefeed, readOnly: true}
                - {name: state, mountPath: /var/lib/lakefeed}
          volumes:
            - name: config
              configMap: {name: lakefeed}
            - name: state
              emptyDir: {}
