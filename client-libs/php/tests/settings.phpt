--TEST--
The settings' defaults, and the values that offload.timeout takes
--FILE--
<?php
echo json_encode(ini_get_all('offload', false)), "\n";
foreach (['100', '100ms', '1.5s', '0', '61s', '2m', 'soon'] as $value) {
    echo $value, @ini_set('offload.timeout', $value) === false ? " refused\n" : " taken\n";
}
?>
--EXPECT--
{"offload.replace_readfile":"0","offload.socket":"","offload.timeout":"250ms","offload.x_sendfile":""}
100 taken
100ms taken
1.5s taken
0 refused
61s refused
2m refused
soon refused
