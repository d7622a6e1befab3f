--TEST--
offload_readfile() is the whole output, and says why it was not offloaded
--FILE--
<?php
offload_last_result() === null || exit("a result before any call");
$length = offload_readfile(__FILE__, ['range' => [0, 6]]);
echo "dropped";
fprintf(STDOUT, "%d\n%s\n", $length, json_encode(offload_last_result()));
?>
--EXPECTF--
<?php
6
{"offloaded":false,"reason":"unsupported_sapi","message":"%s","status":200,"transfer":null}
