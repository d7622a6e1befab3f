--TEST--
offload_passthru() passes arguments untouched and reports a failure
--FILE--
<?php
echo "start\n";
var_dump(offload_passthru(['printf', '%s|\n', 'a b', '$HOME;*']));
var_dump(offload_passthru('echo one | tr a-z A-Z'));
var_dump(@offload_passthru('echo half; exit 1'));
var_dump(@offload_passthru('exec 2>/dev/null; echo 0 >&3'));
try {
    offload_passthru([]);
} catch (ValueError $error) {
    echo $error->getMessage(), "\n";
}
?>
--EXPECT--
start
a b|
$HOME;*|
bool(true)
ONE
bool(true)
half
bool(false)
bool(false)
offload_passthru(): Argument #1 ($command) cannot be empty
