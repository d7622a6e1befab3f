#compdef offloadd
# The words come from the binary, so they suit its version.

local program=$words[1] text term action flag state state_descr line context
local -a commands specs settings
local -A opt_args

settings=(${${(M)${(f)"$($program settings)"}:#\| \`[a-z]*}#*\`})
settings=(${settings%%\`*})

# The help's descriptions start in column 22.
for text in ${(M)${(f)"$($program --help)"}:#  [a-z-]*}; do
  term=${text[3,21]} text=${text[22,-1]}
  case $term in
    [a-z]*) commands+=("${term%% *}:$text"); continue ;;
    *FILE* | *PATH*) action=':path:_files' ;;
    --set*) action=":setting:compadd -S = $settings" ;;
    --sort*) action=":key:(${${${text##*: }//,}/ or / })" ;;
    *' '[A-Z]*) action=':value: ' ;;
    *) action= ;;
  esac
  for flag in ${(M)${=term//,}:#-*}; do
    specs+=("*${flag}[${text//:/\\:}]$action")
  done
done

_arguments $specs '1:command:->command' '2:operand:->operand' && return
case $state in
  command) _describe command commands ;;
  operand) [[ $line[1] == doctor ]] && _files ;;
esac
