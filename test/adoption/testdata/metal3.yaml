apiVersion: v1
kind: Secret
metadata: {name: rack-1-bmc, namespace: {{.Namespace}}}
type: Opaque
stringData: {username: admin, password: "{{.Password}}"}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: u12
  namespace: {{.Namespace}}
  labels: {rack: r1}
spec:
  online: true
  bootMACAddress: 00:00:5e:00:53:01
  bmc:
    address: {{.A.BMC.Address}}
    credentialsName: rack-1-bmc
    disableCertificateVerification: true
status:
  provisioning: {state: provisioned}
  hardware: {hostname: {{.A.Name}}}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: {{.B.Name}}
  namespace: {{.Namespace}}
  labels: {rack: r1}
spec:
  online: true
  externallyProvisioned: true
  bmc:
    address: {{.B.BMC.Address}}
    credentialsName: rack-1-bmc
