#!/bin/sh
# A stand-in for a second agent that reviews each result.
if [ "$TENURE_ITEM" != SHOP-1 ]; then
  echo '{"summary": "I found nothing.", "findings": []}' | tenure verdict
  exit
fi
tenure verdict << 'END'
{"summary": "It does what the item asks, but trusts the code too much.",
 "findings": [{"severity": "medium", "title": "A code above 100 pays the customer",
   "detail": "SAVE150 gives a negative amount.", "file": "price.sh", "line": 19,
   "probe": ". ./price.sh; [ $(with_discount SAVE150 100) -ge 0 ]"}]}
END
