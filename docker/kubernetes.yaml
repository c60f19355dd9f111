# Push the image to your registry and name it below. Then:
#   kubectl create secret generic malbeot --from-literal=MALBEOT_API_KEY=...
#   kubectl apply --filename docker/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata: { name: malbeot }
spec:
  selector:
    matchLabels: { app: malbeot }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: malbeot }
    spec:
      # A Service named malbeot would otherwise add MALBEOT_* variables of its own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: malbeot
          image: malbeot:0.1.0
          ports:
            - { name: http, containerPort: 8080 }
          envFrom:
            - secretRef: { name: malbeot }
          env:
            - { name: MALBEOT_CONVERSATIONS, value: "redis://malbeot-redis" }
            - { name: MALBEOT_LOG_JSON, value: "true" }
          # The number of threads follows the CPU limit.
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          # A new pod downloads the embedder.
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 10
          lifecycle:
            # Lets the Service drop the pod before it stops listening.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /home/malbeot/.cache }
      volumes:
        - { name: cache, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: malbeot }
spec:
  selector: { app: malbeot }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: malbeot }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: malbeot }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 75 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: malbeot-redis }
spec:
  selector:
    matchLabels: { app: malbeot-redis }
  template:
    metadata:
      labels: { app: malbeot-redis }
    spec:
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: redis
          image: redis:7-alpine
          args: [--save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-lru]
          resources:
            requests: { cpu: 100m, memory: 384Mi }
            limits: { memory: 384Mi }
          readinessProbe:
            tcpSocket: { port: 6379 }
---
apiVersion: v1
kind: Service
metadata: { name: malbeot-redis }
spec:
  selector: { app: malbeot-redis }
  ports:
    - { port: 6379 }
---
# Redis holds customers' words and has no password, so only the replicas may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: malbeot-redis }
spec:
  podSelector:
    matchLabels: { app: malbeot-redis }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: malbeot }
