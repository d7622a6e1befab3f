<?php

/*
 * Serves a directory: each file, all of them as a ZIP, and all of them from tar.
 *
 *     FILES=/some/directory php -S 127.0.0.1:8080 index.php
 */

declare(strict_types=1);

$directory = getenv('FILES') ?: __DIR__;
$names = array_filter(scandir($directory), fn (string $name): bool => is_file("$directory/$name"));
$wanted = rawurldecode(substr(explode('?', $_SERVER['REQUEST_URI'])[0], 1));

// All of one client's connections share 20 MB/s.
$policy = ['group' => $_SERVER['REMOTE_ADDR'], 'group_rate' => 20_000_000];
$options = ['filename' => $wanted, 'policy' => $policy];

if (in_array($wanted, $names, true)) {
    $sent = offload_readfile("$directory/$wanted", $options) !== false;
} elseif ($wanted === 'all.zip') {
    $paths = array_map(fn (string $name): string => "$directory/$name", $names);
    $sent = offload_zip(array_combine($names, $paths), $options);
} elseif ($wanted === 'all.tar.gz') {
    $sent = offload_passthru(['tar', '-czC', $directory, '--', ...$names], $options);
} else {
    $sent = false;
}

if (!$sent && !headers_sent()) {
    http_response_code($wanted === '' ? 200 : 404);
    foreach ([...$names, 'all.zip', 'all.tar.gz'] as $name) {
        printf("<p><a href=\"/%s\">%s</a>\n", rawurlencode($name), htmlspecialchars($name));
    }
}
