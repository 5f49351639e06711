#!/usr/bin/env bash
# Usage: two-shards.sh start|stop DIR [PORT]
# Runs a ClickHouse cluster of two shards on loopback, to try stallprof's store with. Its files are
# in DIR, and stay there when it stops. It has no password, so it is not for real data.
#
# The shards are 127.0.0.1 and 127.0.0.2. Both take HTTP on PORT (8123 by default), and talk to
# each other on the two ports after it.
set -euo pipefail
if (($# < 2)) || [[ $1 != start && $1 != stop ]]; then
  echo "usage: two-shards.sh start|stop DIR [PORT]" >&2
  exit 2
fi
PATH=$PATH:/usr/sbin
port=${3:-8123}
umask 077
mkdir -p "$2"
directory=$(cd "$2" && pwd)

is_running() {
  local pid
  pid=$(cat "$directory/$1/pid" 2>/dev/null) && grep -qsF "$directory/$1/" "/proc/$pid/cmdline"
}

configure() {
  local home=$directory/$1 shard shards=
  for shard in 1 2; do
    shards+="<shard><replica><host>127.0.0.$shard</host><port>$((port + shard))</port></replica></shard>"
  done
  mkdir -p "$home"
  cat >"$home/config.xml" <<XML
<yandex>
  <listen_host>127.0.0.$1</listen_host>
  <http_port>$port</http_port>
  <tcp_port>$((port + $1))</tcp_port>
  <path><![CDATA[$home/data/]]></path>
  <logger><level>warning</level><log><![CDATA[$home/log]]></log></logger>
  <mark_cache_size>268435456</mark_cache_size>
  <keep_alive_timeout>1</keep_alive_timeout>
  <remote_servers><stallprof>$shards</stallprof></remote_servers>
  <profiles><default/></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password/><profile>default</profile><quota>default</quota>
    <networks><ip>127.0.0.0/8</ip></networks>
  </default></users>
</yandex>
XML
}

if [[ $1 == stop ]]; then
  for shard in 1 2; do
    if is_running $shard; then kill "$(cat "$directory/$shard/pid")"; fi
  done
  while is_running 1 || is_running 2; do sleep 0.1; done
  exit
fi

if ! command -v clickhouse-server >/dev/null; then
  echo "two-shards.sh: clickhouse-server is not installed. Debian has a package of that name." >&2
  exit 1
fi
for shard in 1 2; do
  if is_running $shard; then continue; fi
  configure $shard
  clickhouse-server --config-file="$directory/$shard/config.xml" >"$directory/$shard/output" 2>&1 </dev/null &
  echo $! >"$directory/$shard/pid"
done
for shard in 1 2; do
  until sleep 0.1 && is_running $shard && (: <"/dev/tcp/127.0.0.$shard/$port") 2>/dev/null; do
    if is_running $shard; then continue; fi
    echo "two-shards.sh: shard $shard did not start. Choose a free PORT, or see $directory/$shard/log." >&2
    exit 1
  done
done
echo "http://127.0.0.1:$port"
