. ./calc.sh
count=0 failed=0
check() {
    name=$1 expected=$2 count=$((count + 1))
    shift 2
    if [ "$("$@")" = "$expected" ]; then echo "ok $count - $name"; else echo "not ok $count - $name"; failed=1; fi
}
echo "TAP version 13"
. ./tests/cases.sh
echo "1..$count"
exit $failed
