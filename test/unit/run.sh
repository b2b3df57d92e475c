#!/bin/sh
# Runs cmocka test programs and adds up their test cases.  A program that ends
# badly without naming a failed case, as after a sanitizer's report, counts as one.
set -u

passed=0
failed=0
for program in "$@"; do
	log=$program.log
	CMOCKA_MESSAGE_OUTPUT=TAP "$program" >"$log" 2>&1
	status=$?
	cat "$log"

	bad=$(grep -c '^not ok ' "$log")
	if [ "$status" -ne 0 ] && [ "$bad" -eq 0 ]; then
		echo "not ok - $program ended with status $status"
		bad=1
	fi
	passed=$((passed + $(grep -c '^ok ' "$log")))
	failed=$((failed + bad))
done

echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ] && [ "$passed" -gt 0 ]
