# Put your own image's name in place of `image: reelq`. The Secret `reelq` holds the settings: at least
# REDIS_URL, REELQ_STORAGE (an s3:// URL), REELQ_TOKEN, REELQ_SECRET and REELQ_PUBLIC_URL.
apiVersion: v1
kind: Service
metadata: { name: reelq }
spec:
  selector: { app: reelq-web }
  ports: [{ name: http, port: 80, targetPort: 8000 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: reelq-web }
spec:
  replicas: 2
  selector: { matchLabels: { app: reelq-web } }
  template:
    metadata: { labels: { app: reelq-web } }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      terminationGracePeriodSeconds: 610
      volumes: [{ name: scratch, emptyDir: {} }]
      containers:
        - name: web
          image: reelq
          envFrom: [{ secretRef: { name: reelq } }]
          volumeMounts: [{ name: scratch, mountPath: /data }]
          env:
            - { name: REELQ_DRAIN_SECONDS, value: "600" }
            - { name: REELQ_PROXIES, value: "1" }  # The ingress.
          ports: [{ containerPort: 8000 }]
          # After an upgrade to another data format, it listens only once the earlier release has stopped.
          startupProbe: { httpGet: { path: /livez, port: 8000 }, periodSeconds: 2, failureThreshold: 900 }
          livenessProbe: { httpGet: { path: /livez, port: 8000 }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: 8000 }, periodSeconds: 2, timeoutSeconds: 5 }
          resources: { requests: { cpu: 250m }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: reelq-worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: reelq-worker } }
  template:
    metadata: { labels: { app: reelq-worker } }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      volumes: [{ name: scratch, emptyDir: {} }]
      containers:
        - name: worker
          image: reelq
          envFrom: [{ secretRef: { name: reelq } }]
          volumeMounts: [{ name: scratch, mountPath: /data }]
          command: [python, worker.py]
          livenessProbe: { exec: { command: [reelq, alive] }, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 10 }
          resources: { requests: { cpu: "1" }, limits: { memory: 2Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: reelq-scheduler }
spec:
  replicas: 1
  selector: { matchLabels: { app: reelq-scheduler } }
  template:
    metadata: { labels: { app: reelq-scheduler } }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      volumes: [{ name: scratch, emptyDir: {} }]
      containers:
        - name: scheduler
          image: reelq
          envFrom: [{ secretRef: { name: reelq } }]
          volumeMounts: [{ name: scratch, mountPath: /data }]
          command: [python, scheduler.py]
          livenessProbe: { exec: { command: [reelq, alive] }, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 10 }
          resources: { requests: { cpu: 100m }, limits: { memory: 512Mi } }
