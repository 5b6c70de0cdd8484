rm scratch
echo tidied >> note
