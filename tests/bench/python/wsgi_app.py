"""A Flask app with a download and an ordinary page, without the middleware and with it."""

import os

from flask import Flask, send_file

from offloadd.wsgi import OffloadMiddleware

plain = Flask(__name__)
plain.add_url_rule("/page", "page", lambda: "hello")
plain.add_url_rule("/file", "file", lambda: send_file(os.environ["FILE"]))
offloading = OffloadMiddleware(plain, timeout=10)
