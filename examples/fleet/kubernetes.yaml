# Needs the Secret `ascender-broker`, with the entries `ticket` and `api-key`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ascender-broker
data:
  # Each replica has caps of its own.
  config.toml: |
    [[executor]]
    adapter = "openai"
    mode = "agent"
    base_url = "http://my-endpoint:8080/v1"
    model = "my-model"
    credential_env = "MODEL_API_KEY"
---
# A StatefulSet, so that a restarted pod finds its key, caps and results, and takes no new use of the ticket.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ascender-broker
spec:
  replicas: 4
  podManagementPolicy: Parallel
  # Brokers only dial out, so this Service need not exist.
  serviceName: ascender-broker
  selector:
    matchLabels:
      app.kubernetes.io/name: ascender-broker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ascender-broker
    spec:
      # Long enough for one call, which may take 15 minutes.
      terminationGracePeriodSeconds: 960
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the broker's key to the group.
        fsGroupChangePolicy: OnRootMismatch
        # This forbids user namespaces, so the sandbox needs nodes with Landlock and Linux 6.2.
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: broker
          image: ascender:0.1.0 # Your build of the Containerfile.
          # No --idle: a pod that leaves is only started again.
          args: [broker, --join, /run/ascender/ticket, --state, /var/lib/ascender/state, --jobs, "1"]
          env:
            - name: XDG_CONFIG_HOME
              value: /run/config
            - name: MODEL_API_KEY
              valueFrom:
                secretKeyRef: { name: ascender-broker, key: api-key }
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: home, mountPath: /var/lib/ascender }
            # Not under /etc, which the sandbox can read.
            - { name: ticket, mountPath: /run/ascender, readOnly: true }
            - { name: config, mountPath: /run/config/ascender, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: workspaces, mountPath: /var/tmp }
      volumes:
        - name: ticket
          secret:
            secretName: ascender-broker
            defaultMode: 288 # 0440
            items: [{ key: ticket, path: ticket }]
        - { name: config, configMap: { name: ascender-broker } }
        - { name: tmp, emptyDir: {} }
        - { name: workspaces, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        # A block or local volume, not NFS: the ledger relies on file locks.
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
