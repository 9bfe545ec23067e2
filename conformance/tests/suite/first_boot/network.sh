# Sourced in new mount, network and PID namespaces. $BED is the test bed, and $WORK an empty folder.
#
#   pod 10.42.0.2 - cni0 [machine] eth0 203.0.113.1 - outside: control plane .10, stranger .99
#                                  eth1 10.0.0.1    - outside: neighbour 10.0.0.2
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t tmpfs none /run
mount -t overlay none -o "lowerdir=$BED/netfilter/usr:/usr" /usr
# The machine's disk, which lasts through its reboots.
mkdir "$WORK/etc" "$WORK/overlay"
mount -t overlay none -o "lowerdir=/etc,upperdir=$WORK/etc,workdir=$WORK/overlay" /etc
mkdir -p /etc/iptables /etc/systemd/system

machine() { ip netns exec machine "$@"; }

# A new kernel's network, with no rules.
power_on() {
    for space in machine outside pod; do
        [ ! -e /run/netns/$space ] || ip netns delete $space
        ip netns add $space
        ip -n $space link set lo up
    done
    link() {
        ip -n machine link add "$1" up type veth peer name "$1" netns "$2"
        ip -n machine address add "$3" dev "$1"
        ip -n "$2" link set "$1" up
        ip -n "$2" address add "$4" dev "$1"
    }
    link eth0 outside 203.0.113.1/24 203.0.113.99/24
    link eth1 outside 10.0.0.1/24 10.0.0.2/24
    link cni0 pod 10.42.0.1/24 10.42.0.2/24
    ip -n outside address add 203.0.113.10/24 dev eth0
    ip -n outside address add 192.168.0.9/32 dev eth0
    ip -n outside address add 2001:db8::99/64 dev eth0 nodad
    ip -n outside address add 2001:db8::10/64 dev eth0 nodad
    ip -n machine address add 2001:db8::1/64 dev eth0 nodad
    ip -n machine route add default via 203.0.113.99
    ip -n pod route add default via 10.42.0.1
    machine sh -c 'cd /proc/sys/net/ipv4; echo 1 >ip_forward; for it in conf/*/rp_filter; do echo 0 >$it; done'
    # Oracle's images have this service.
    [ ! -e /etc/iptables/rules.v4 ] || machine netfilter-persistent start
}

# What systemd would run for the units that first boot enabled.
start_units() {
    for unit in /etc/systemd/system/multi-user.target.wants/geass-*; do
        [ -e "$unit" ] || continue
        systemd-analyze verify --man=no "$unit"
        machine $(sed -n 's/^ExecStart=//p' "$unit")
    done
}

# The rules of flannel and kube-proxy that matter here: their masquerade, a node port and a Service.
start_k3s() {
    machine iptables -A FORWARD -s 10.42.0.0/16 -j ACCEPT
    machine iptables -A FORWARD -d 10.42.0.0/16 -j ACCEPT
    machine iptables -t nat -A POSTROUTING -s 10.42.0.0/16 ! -d 10.42.0.0/16 -j MASQUERADE --random-fully
    machine iptables -t nat -A PREROUTING -p tcp --dport 30080 -j DNAT --to 10.42.0.2
    machine iptables -t nat -A OUTPUT -d 10.43.0.1 -j DNAT --to 203.0.113.10
    machine iptables -t nat -A POSTROUTING -m conntrack --ctorigdst 10.43.0.1 -j MASQUERADE --random-fully
}
