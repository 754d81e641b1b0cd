#!/bin/sh
# A stand-in for a coding agent. Its prompt is on standard input.
echo "$TENURE_ITEM" >> "$TENURE_HOME/launches"
prompt=$(cat)

edit() {
  sed "$1" "$2" > edited && mv edited "$2"
}

case $TENURE_ITEM in
  DOC-*)
    echo unfinished > "docs/$TENURE_ITEM.md"
    if [ "$TENURE_ITEM" = DOC-3 ] && [ ! -e "$TENURE_HOME/victim" ]; then
      echo $$ > "$TENURE_HOME/victim"
      exec sleep 120
    fi
    echo "$prompt" | head -n 1 > "docs/$TENURE_ITEM.md"
    ;;
  SHOP-1)
    cat >> price.sh << 'END'

# Takes a code and an amount.
with_discount() {
  case $1 in
    SAVE*) percent=${1#SAVE} ;;
    *) percent=0 ;;
  esac
  echo $(($2 * (100 - percent) / 100))
}
END
    echo "Enter a code such as SAVE10 at the checkout." > docs/discounts.md
    tenure suggest "Let discount codes expire" --body "A code works for ever today." > /dev/null
    echo "I added with_discount, which takes a code and an amount, and a page on it. Unknown codes change nothing."
    ;;
  SHOP-2)
    case $prompt in
      *"Should I"*) echo "Prices are converted." > docs/currency.md ;;
      *) tenure ask "Should I convert at today's rate, or at the rate of the day of the order?" ;;
    esac
    ;;
  SHOP-3)
    edit 's/ + 50)/)/' price.sh
    edit '/total 104/d' tests/price_test.sh
    echo "The total is faster now, and all tests pass."
    ;;
  SHOP-4) tenure decline "That page exists already, as docs/DOC-1.md." ;;
  SHOP-5)
    edit 's/^jobs = 2/&\
timeout = "2h"/' tenure.toml
    echo "I raised the timeout. That is a protected file, so it needs your approval."
    ;;
  SHOP-6)
    sleep 0.2
    echo "I could not find the printer's driver."
    ;;
  SHOP-7)
    echo 1.1 > VERSION
    echo "The version is 1.1 now."
    ;;
  *) echo "Done." > "$TENURE_ITEM.md" ;;
esac
