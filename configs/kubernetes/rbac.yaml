apiVersion: v1
kind: ServiceAccount
metadata: { name: coordinator, namespace: tunefleet }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: run-workers, namespace: tunefleet-workers }
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete] }
  # A worker's token. It is deleted with the Job that owns it.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  # To tell why a worker does not start.
  - { apiGroups: [""], resources: [pods, events], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: coordinator, namespace: tunefleet-workers }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: run-workers }
subjects:
  - { kind: ServiceAccount, name: coordinator, namespace: tunefleet }
