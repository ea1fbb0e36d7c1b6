apiVersion: v1
kind: Secret
metadata: {name: cp-0-bmc, namespace: metal3}
type: Opaque
stringData: {username: root, password: hunter2-first}
---
apiVersion: v1
kind: List
items:
  - apiVersion: metal3.io/v1alpha1
    kind: BareMetalHost
    metadata:
      name: cp-0
      namespace: metal3
      uid: 6f1d2c7e-93ab-4c10-8e55-0a7b3c9d1e01
      labels: {rack: r1}
    spec:
      online: true
      bootMACAddress: 00:00:5e:00:53:01
      bmc:
        address: idrac-virtualmedia://192.0.2.10/redfish/v1/Systems/System.Embedded.1
        credentialsName: cp-0-bmc
        disableCertificateVerification: true
      consumerRef: {kind: Metal3Machine, name: prod-x7k2p, namespace: metal3}
    status:
      provisioning: {state: provisioned}
      hardware: {hostname: localhost.localdomain}
  - apiVersion: metal3.io/v1alpha1
    kind: BareMetalHost
    metadata:
      name: cp-1
      namespace: metal3
      labels: {rack: r2}
    spec:
      online: true
      bmc:
        address: redfish://192.0.2.11/redfish/v1/Systems/1
        credentialsName: cp-1-bmc
      consumerRef: {kind: Metal3Machine, name: prod-controlplane-9qd4w, namespace: metal3}
    status:
      provisioning: {state: provisioned}
      hardware: {hostname: cp-1.prod.example.net}
  - apiVersion: v1
    kind: Node
    metadata:
      name: prod-x7k2p
      labels: {node-role.kubernetes.io/control-plane: ""}
    spec: {providerID: "metal3://metal3/cp-0/prod-x7k2p"}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: worker-0, namespace: metal3}
spec:
  bmc:
    address: ipmi://192.0.2.20:6230
    credentialsName: workers-bmc
    disableCertificateVerification: true
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: spare-0, namespace: metal3}
spec:
  bmc: {address: "ipmi://[2001:db8::21]", credentialsName: workers-bmc}
status:
  provisioning: {state: available}
  hardware: {hostname: dhcp-17}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: old-0, namespace: metal3}
spec:
  bmc: {address: "ilo4://192.0.2.30", credentialsName: old-0-bmc}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: unmanaged-0, namespace: metal3}
spec:
  bmc: {address: "", credentialsName: ""}
