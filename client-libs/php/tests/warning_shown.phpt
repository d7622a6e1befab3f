--TEST--
A refusal's warning is displayed like any other, and later output is kept
--FILE--
<?php
var_dump(offload_readfile(__FILE__, ['range' => [100000, 1]]));
?>
--EXPECTF--
Warning: offload_readfile(): %srange%s
bool(false)
