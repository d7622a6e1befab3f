PHP_ARG_ENABLE([offload], [whether to enable offload],
  [AS_HELP_STRING([--enable-offload], [Hand downloads to offloadd])], [yes])

if test "$PHP_OFFLOAD" != "no"; then
  PKG_CHECK_MODULES([LIBOFFLOAD], [offload])
  PHP_EVAL_INCLINE([$LIBOFFLOAD_CFLAGS])
  PHP_EVAL_LIBLINE([$LIBOFFLOAD_LIBS], [OFFLOAD_SHARED_LIBADD])
  PHP_SUBST([OFFLOAD_SHARED_LIBADD])

  offload_version=$($PKG_CONFIG --modversion offload)
  AC_DEFINE_UNQUOTED([OFFLOADD_VERSION], ["$offload_version"], [The version of liboffload])

  offload_sources=$(cd PHP_EXT_SRCDIR([offload]) && echo src/*.c)
  PHP_NEW_EXTENSION([offload], [$offload_sources], [$ext_shared],, [-D_GNU_SOURCE -fvisibility=hidden])
  PHP_ADD_BUILD_DIR([$ext_builddir/src])
fi
