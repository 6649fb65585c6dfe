# An ACP agent that costs next to nothing to start: tally_agent.sh FOLDER
# A prompt that holds "job-N" appends that word to FOLDER/done. From job-$(cat FOLDER/hold) on, it first
# notes its process id in FOLDER/held and waits until FOLDER/hold is gone.
echo $$ >> "$1/started"
while read -r line; do
    case $line in *'"id":'*) ;; *) continue ;; esac
    id=${line#*'"id":'}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*) result='{"protocolVersion":1}' ;;
    *'"session/new"'*) result='{"sessionId":"s"}' ;;
    *'"session/prompt"'*)
        job=${line#*job-}
        job=${job%%[!0-9]*}
        if test -e "$1/hold" && read -r first < "$1/hold" && test "$job" -ge "$first"; then
            echo $$ >> "$1/held"
            while test -e "$1/hold"; do sleep 0.3; done
        fi
        echo "job-$job" >> "$1/done"
        result='{"stopReason":"end_turn"}'
        ;;
    *) result='{}' ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
