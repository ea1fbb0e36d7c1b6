apiVersion: v1
baseDomain: example.net
metadata:
  name: edge
controlPlane: {name: master, replicas: 1}
compute:
  - {name: worker, replicas: 1}
networking:
  networkType: OVNKubernetes
  machineNetwork: [{cidr: 198.51.100.0/24}]
platform:
  baremetal:
    apiVIPs: [198.51.100.5]
    hosts:
      - name: {{.A.Name}}
        role: master
        bootMACAddress: 00:00:5e:00:53:10
        bmc:
          address: {{.A.BMC.Address}}
          username: admin
          password: "{{.Password}}"
          disableCertificateVerification: True
        rootDeviceHints: {deviceName: /dev/sda}
      - name: {{.B.Name}}
        role: worker
        bootMACAddress: 00:00:5e:00:53:11
        bmc:
          address: {{.B.BMC.Address}}
          username: admin
          password: "{{.Password}}"
pullSecret: '{"auths":{}}'
