apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: shop
spec:
  hosts: [shop]
  http:
    - name: orders
      route: [{ destination: { host: orders } }]
      timeout: 6s
      retries:
        attempts: 4
        perTryTimeout: 1500ms
        retryOn: connect-failure,503
        backoff: 100ms
        retryRemoteLocalities: true
    - name: pay
      route: [{ destination: { host: pay } }]
      retries:
        perTryTimeout: 1s
    - route: [{ destination: { host: shop } }]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: orders
spec:
  host: orders
  trafficPolicy:
    connectionPool:
      http:
        maxRetries: 5
