#!/bin/sh
# A stand-in for a language model. It reads `[position, u]`, where u is from 0 to 1, thinks for a
# while, and writes one of the words that fit that position, as JSON.
sleep 0.05
awk -F '[][,]' '{
    split("a the this every;small tired hungry little;fox heron crow weasel;quickly often boldly never;" \
          "finds sees follows chases;a the that one;grumpy gentle shy sleepy;duck hare toad beetle;" \
          "in near by under;our the his her;barn garden pond meadow", slots, ";")
    count = split(slots[$2 + 1], words, " ")
    printf "\"%s\"\n", words[int($3 * count) + 1]
}'
