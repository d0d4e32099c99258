<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
<id>urn:sha256:{{ record.id }}:feed</id>
<title>{{ snapshot.name }} council</title>
<subtitle>{{ "This record failed verification." if snapshot.faults else "Signed proposals, dissent and decisions." }}</subtitle>
<updated>{{ latest[0].header.at.isoformat() }}</updated>
<link rel="self" href="feed.xml"/>
<link href="index.html"/>
{% for event in latest %}
{% set header = event.header %}
<entry>
<id>urn:sha256:{{ header.id }}</id>
<title>{{ header.author }} {{ page.format_text(event.action) }}{% if event.about %}: {{ page.format_title(event.about) }}{% endif %}</title>
<author><name>{{ header.author }}</name></author>
<updated>{{ header.at.isoformat() }}</updated>
<link href="{{ page.get_url(header.id) }}"/>
<category term="{{ header.kind }}"/>
<summary type="text">{{ page.format_text(event.void_reason or event.text, 2000) }}</summary>
</entry>
{% endfor %}
</feed>
