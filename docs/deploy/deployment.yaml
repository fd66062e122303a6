# One writer and one standby. First: kubectl create secret generic lakefeed --from-literal=PASSWORD=...
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lakefeed
  annotations:
    # A role with the writer's policy from lakefeed preflight --iam.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/lakefeed
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lakefeed
data:
  lakefeed.yml: |
    source:
      postgres: {url: "postgresql://cdc:${PASSWORD}@db.example.com/app"}
    storage: {type: s3, bucket: my-lake, prefix: cdc/prod/, region: us-east-1}
    catalog: {type: glue, database: app}
    state: {path: /var/lib/lakefeed/state, memory: 512MiB}
    monitor: {listen: ":9090"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lakefeed
spec:
  replicas: 2
  # A standby counts as ready, so a new pod is waiting before an old one is stopped.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: lakefeed}
  template:
    metadata:
      labels: {app: lakefeed}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: lakefeed
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: lakefeed}
      containers:
        - name: lakefeed
          image: registry.example.com/lakefeed:1
          args: [start, --config, /etc/lakefeed/lakefeed.yml, --log-format, json]
          envFrom:
            - secretRef: {name: lakefeed}
          ports:
            - {name: monitor, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            # lakefeed preflight says how much disk the first snapshot needs.
            requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 20Gi}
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
        # Each pod needs a state folder of its own.
        - name: state
          emptyDir: {}
