# Makes the guest a cluster of one node, with as little of a control plane as a DaemonSet and a
# Service need. It runs in the folder for its files and logs; $1 is the kubelet's cgroup driver.
set -eu
driver=$1
address=10.200.0.1

# Overlays cannot be stacked on the one that is the guest's root.
for folder in /var/lib/kubelet /var/lib/containerd /var/lib/cni /var/log/pods /etc/cni/net.d; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 tmpfs $folder
done
mount --make-rshared /
# As systemd mounts it on a real node.
mount -o remount,nsdelegate /sys/fs/cgroup
modprobe --all br_netfilter nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link add node type dummy
ip address add $address/24 dev node
ip link set node up
ip route add default dev node

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node \
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>openssl.log
echo test,admin,admin,system:masters >tokens.csv
cat >kubeconfig <<END
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: cert.pem}}]
users: [{name: test, user: {token: test}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
END
cat >/etc/cni/net.d/10-pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/test:1"
cni.bin_dir = "$PGCHAOS_TEST_CNI"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = $([ "$driver" = systemd ] && echo true || echo false)
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: $driver
address: $address
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: $PWD/cert.pem
tlsPrivateKeyFile: $PWD/key.pem
resolvConf: ""
runtimeRequestTimeout: 10m
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
featureGates: {KubeletCrashLoopBackOffMax: true}
END

# At a low priority, since pgchaos has to renew its lease on the same slow processor.
start() { nice "$@" >"$1.log" 2>&1 & }
# An emulated processor has more to gain from memory than to lose.
export GOGC=200
start containerd --config containerd.toml
start etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
    --advertise-address $address --tls-cert-file cert.pem --tls-private-key-file key.pem \
    --token-auth-file tokens.csv --service-account-issuer test --service-account-key-file cert.pem \
    --service-account-signing-key-file key.pem --service-cluster-ip-range 10.96.0.0/24 \
    --disable-admission-plugins ServiceAccount,TaintNodesByCondition --request-timeout 5m \
    --kubelet-preferred-address-types InternalIP --enable-priority-and-fairness=false \
    --watch-cache=false --feature-gates SizeBasedListCostEstimate=false
api_server=$!
for image in "$PGCHAOS_TEST_IMAGES"/*.tar; do
    ctr --connect-timeout 5m --namespace k8s.io images import "$image" >>ctr.log 2>&1 || {
        tail ctr.log containerd.log
        exit 1
    }
done
until curl -sf --cacert cert.pem -H 'Authorization: Bearer test' https://127.0.0.1:6443/readyz; do
    kill -0 $api_server || {
        tail etcd.log kube-apiserver.log
        exit 1
    }
    sleep 3
done

start kubelet --config kubelet.yaml --kubeconfig kubeconfig --hostname-override node \
    --node-ip $address --node-labels pgchaos=enabled --housekeeping-interval 5m
start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --controllers daemonset,endpointslice
start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
start kube-proxy --kubeconfig kubeconfig --hostname-override node --proxy-mode iptables \
    --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0
