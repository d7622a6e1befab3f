--TEST--
Streams of every kind give the bytes that readfile() gives
--EXTENSIONS--
zlib
--FILE--
<?php
$text = str_repeat("0123456789", 30000);
$plain = tempnam(sys_get_temp_dir(), 'offload');
file_put_contents($plain, $text);
file_put_contents("compress.zlib://$plain.gz", $text);

echo "start\n";
foreach ([
    'file' => "file://$plain",
    'filter' => "php://filter/read=convert.base64-encode/resource=$plain",
    'zlib' => "compress.zlib://$plain.gz",
    'data' => "data:text/plain,$text",
    'procfs' => '/proc/version',
    'sysfs' => '/sys/devices/system/cpu/possible',
    'device' => '/dev/null',
] as $kind => $url) {
    ob_start();
    $length = offload_readfile($url);
    $sent = ob_get_clean();
    echo $kind, $sent === file_get_contents($url) && $length === strlen($sent) ? " ok\n" : " BAD\n";
}

fwrite($memory = fopen('php://memory', 'w+'), "skip:memory ok\n");
fseek($memory, 5);
offload_stream($memory);

$pipe = popen('echo first; echo read-ahead ok', 'r');
fgets($pipe);
offload_stream($pipe);

unlink($plain);
unlink("$plain.gz");
?>
--EXPECT--
start
file ok
filter ok
zlib ok
data ok
procfs ok
sysfs ok
device ok
memory ok
read-ahead ok
