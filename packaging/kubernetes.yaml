# ALS on Kafka and S3: a cluster of four pods for batch and speed, and two servers.
# docs/kubernetes.md says what to change, and how to make the Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: gemsbok
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ConfigMap
metadata: { name: gemsbok, namespace: gemsbok }
data:
  gemsbok.conf: |
    oryx {
      app = als
      input-topic.broker = "kafka:9092"
      update-topic.broker = "kafka:9092"
      batch.storage { data-dir = "s3://bucket/data", model-dir = "s3://bucket/model" }
      cluster {
        secret = ${?GEMSBOK_CLUSTER_SECRET}
        encrypt = true
        # Longer than the five minutes that Kubernetes may wait before it restarts a container.
        connect-timeout-sec = 600
      }
      serving.api { host = "0.0.0.0", port = 8080, bearer-token = ${?GEMSBOK_TOKEN}, open-probes = true }
    }
  # One line for each replica. A pod finds its own full name in /etc/hosts, before DNS has it.
  hosts: |
    cluster-0.cluster.gemsbok.svc.cluster.local:2101
    cluster-1.cluster.gemsbok.svc.cluster.local:2101
    cluster-2.cluster.gemsbok.svc.cluster.local:2101
    cluster-3.cluster.gemsbok.svc.cluster.local:2101
---
# Creates the topics that are missing.
apiVersion: batch/v1
kind: Job
metadata: { name: setup, namespace: gemsbok }
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: setup
          image: registry.example/gemsbok:0.1.0
          command: [tini, --, gemsbok, setup]
          args: [--conf, /etc/gemsbok/gemsbok.conf, --dir, /var/lib/gemsbok]
          envFrom: [secretRef: { name: storage }]
          resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 128Mi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: settings, mountPath: /etc/gemsbok }
            - { name: scratch, mountPath: /var/lib/gemsbok }
      volumes:
        - { name: settings, configMap: { name: gemsbok } }
        - { name: scratch, emptyDir: {} }
---
# Gives each pod of the cluster its name.
apiVersion: v1
kind: Service
metadata: { name: cluster, namespace: gemsbok }
spec:
  clusterIP: None
  # A pod is ready only once it has reached a peer.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: gemsbok, app.kubernetes.io/component: cluster }
  ports:
    - { name: batch, port: 2101 }
    - { name: speed, port: 2201 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: cluster, namespace: gemsbok }
spec:
  serviceName: cluster
  replicas: 4
  podManagementPolicy: Parallel
  # Processes of different versions or settings refuse each other, so replace all pods at once.
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels: { app.kubernetes.io/name: gemsbok, app.kubernetes.io/component: cluster }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gemsbok, app.kubernetes.io/component: cluster }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: batch
          image: registry.example/gemsbok:0.1.0
          command: [tini, --, gemsbok, batch]
          args: [--conf, /etc/gemsbok/gemsbok.conf, --dir, /var/lib/gemsbok, --log-format, json,
                 -h, /etc/gemsbok/hosts, -p, $(ORDINAL), -w, "2"]
          env: &cluster-env
            - name: ORDINAL
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" } }
            - name: GEMSBOK_CLUSTER_SECRET
              valueFrom: { secretKeyRef: { name: gemsbok, key: cluster-secret } }
          envFrom: [secretRef: { name: storage }]
          ports: [{ name: batch, containerPort: 2101 }]
          # A layer stops listening once its peers have come, so the probes look for an established
          # connection on its port: 0835 is 2101. Peers hang up on a process that is stuck.
          startupProbe:
            exec: &batch-has-a-peer
              command: [grep, -qsE, ":0835 ([0-9A-F:]+ )?01 ", /proc/net/tcp, /proc/net/tcp6]
            periodSeconds: 5
            failureThreshold: 130
          livenessProbe: { exec: *batch-has-a-peer, timeoutSeconds: 5 }
          resources: { requests: { cpu: "2", memory: 4Gi }, limits: { memory: 4Gi } }
          securityContext: &confined
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: &mounts
            - { name: settings, mountPath: /etc/gemsbok }
            - { name: scratch, mountPath: /var/lib/gemsbok }
            - { name: tmp, mountPath: /tmp }
        - name: speed
          image: registry.example/gemsbok:0.1.0
          command: [tini, --, gemsbok, speed]
          args: [--conf, /etc/gemsbok/gemsbok.conf, --dir, /var/lib/gemsbok, --log-format, json,
                 -h, /etc/gemsbok/hosts, -p, $(ORDINAL), -w, "1"]
          env: *cluster-env
          envFrom: [secretRef: { name: storage }]
          ports: [{ name: speed, containerPort: 2201 }]
          startupProbe:
            exec: &speed-has-a-peer
              command: [grep, -qsE, ":0899 ([0-9A-F:]+ )?01 ", /proc/net/tcp, /proc/net/tcp6]
            periodSeconds: 5
            failureThreshold: 130
          livenessProbe: { exec: *speed-has-a-peer, timeoutSeconds: 5 }
          resources: { requests: { cpu: "1", memory: 2Gi }, limits: { memory: 2Gi } }
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - { name: settings, configMap: { name: gemsbok } }
        - { name: scratch, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: serving, namespace: gemsbok }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: gemsbok, app.kubernetes.io/component: serving }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gemsbok, app.kubernetes.io/component: serving }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: serving
          image: registry.example/gemsbok:0.1.0
          command: [tini, --, gemsbok, serving]
          args: [--conf, /etc/gemsbok/gemsbok.conf, --dir, /var/lib/gemsbok, --log-format, json]
          env:
            - name: GEMSBOK_TOKEN
              valueFrom: { secretKeyRef: { name: gemsbok, key: token } }
          envFrom: [secretRef: { name: storage }]
          ports: [{ name: http, containerPort: 8080 }]
          startupProbe: { httpGet: { path: /health, port: http }, periodSeconds: 5, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /health, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /ready, port: http }, periodSeconds: 5 }
          resources: { requests: { cpu: "1", memory: 2Gi }, limits: { memory: 2Gi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: settings, mountPath: /etc/gemsbok }
            - { name: scratch, mountPath: /var/lib/gemsbok }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: gemsbok } }
        - { name: scratch, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: serving, namespace: gemsbok }
spec:
  selector: { app.kubernetes.io/name: gemsbok, app.kubernetes.io/component: serving }
  ports: [{ name: http, port: 8080, targetPort: http }]
