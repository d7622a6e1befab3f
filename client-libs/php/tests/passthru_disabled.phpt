--TEST--
offload_passthru() is no way around disable_functions
--INI--
disable_functions=passthru
--FILE--
<?php
try {
    offload_passthru('echo ran');
} catch (Error $error) {
    echo $error->getMessage();
}
?>
--EXPECT--
offload_passthru() is off while disable_functions lists passthru
